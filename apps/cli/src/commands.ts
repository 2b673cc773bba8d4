// Each command's name and flags. Its code is imported only when it runs, so that `--help` is quick.
import { type Command, Option } from 'commander';
import {
  addModelFlags,
  addSessionFlags,
  folderPath,
  named,
  notNegative,
  positiveNumber,
  wholeNumber,
} from './flags.js';
import { print, type Result } from './print/result.js';

/** Runs a command's function on its arguments and flags, and prints what that returns. */
function perform<Args extends unknown[]>(
  command: Command,
  load: () => Promise<(...args: Args) => Promise<Result>>,
): void {
  command.action(async () => {
    const flags = command.optsWithGlobals();
    const work = await load();
    print(await work(...([...command.processedArgs, flags] as Args)), flags.json === true);
  });
}

export function addCommands(program: Command): void {
  const inspect = program
    .command('inspect')
    .description("show a model's inputs, outputs and operators, what is unsupported, and the fused plan");
  perform(addModelFlags(inspect), async () => (await import('./commands/inspect.js')).inspect);

  const run = program
    .command('run')
    .description('run a model once, and print or save its outputs')
    .option('-o, --output <folder>', 'write each output there as .npy', folderPath)
    .option('--top <n>', 'how many of the highest classes to print (default: 5)', wholeNumber(1))
    .option('--labels <file>', "the classes' names, one a line or as JSON");
  perform(addModelFlags(run), async () => (await import('./commands/run.js')).run);

  const compile = program
    .command('compile')
    .description('fill the cache on disk with what a model needs, so that later processes start faster')
    .option('--cache <folder>', 'the directory of the cache (default: HEDDLE_CACHE_DIR)', folderPath);
  perform(addModelFlags(compile), async () => (await import('./commands/compile.js')).compile);

  const bench = program
    .command('bench')
    .description('measure latency, throughput and peak memory')
    .option('--time <seconds>', 'how long to measure for', positiveNumber, 3)
    .addOption(new Option('--runs <n>', 'measure this many runs instead').argParser(wholeNumber(1)).conflicts('time'))
    .option('--warmup <n>', 'untimed runs after the first (default: a quarter of a second of them)', wholeNumber(0))
    .option('--starts <n>', 'also time this many new processes, from import to first result', wholeNumber(1))
    .option('--sync', 'time runSync() in place of run()')
    .option('--compare', "also time this project's onnxruntime-node")
    .option(
      '--tolerance <share>',
      "how far results may differ, as a share of an output's largest value",
      positiveNumber,
      1e-3,
    );
  perform(addModelFlags(bench), async () => (await import('./commands/bench.js')).bench);

  const profile = program
    .command('profile')
    .description('show where the time and memory went, and write a trace and an HTML report')
    .option('-o, --output <folder>', 'where to write trace.json and report.html', folderPath, '.')
    .option('--runs <n>', 'how many runs to record after the first', wholeNumber(1), 10)
    .option('--top <n>', 'how many kernels to print', wholeNumber(1), 10)
    .option('--warm', 'leave loading and the first run, which compiles, out of the files');
  perform(addModelFlags(profile), async () => (await import('./commands/profile.js')).profile);

  const serve = program
    .command('serve')
    .description('serve models over HTTP, by the Open Inference Protocol')
    .argument('<models...>', "NAME=model.onnx, or a folder laid out as Triton's model repository")
    .option('--port <n>', 'the port; 0 takes any free one (default: 8000)', wholeNumber(0))
    .option('--host <address>', 'where to listen; 0.0.0.0 lets other machines connect (default: 127.0.0.1)')
    .option('--batch <name=rows>', "let a model's requests share runs; repeatable", named('net=8', wholeNumber(1)))
    .option('--batch-delay <name=ms>', 'how long they wait for others (default: 0)', named('net=2', notNegative))
    .option('--cache <folder>', 'the directory of the cache on disk (default: HEDDLE_CACHE_DIR)', folderPath)
    .option('--profiling', 'answer GET /debug/profile with a profile of the process')
    .option('--drain-delay <seconds>', 'after SIGTERM, serve for this long while not ready (default: 0)', notNegative)
    .option('--drain-timeout <seconds>', 'then wait this long for open requests (default: 25)', notNegative)
    .optionsGroup('Limits:')
    .option('--max-body <MiB>', "a request's body (default: 64)", positiveNumber)
    .option('--max-elements <n>', 'the elements of one input (default: 16777216)', wholeNumber(1))
    .option('--max-requests <n>', 'the open requests (default: 256)', wholeNumber(1))
    .option('--max-queue <MiB>', 'their bodies together (default: 4 times --max-body)', positiveNumber);
  addSessionFlags(serve).action(async (models: string[]) =>
    (await import('./commands/serve.js')).serve(models, serve.optsWithGlobals()),
  );

  const ocr = program
    .command('ocr')
    .description('read one line of text from a picture, and show where the time went')
    .argument('[picture]', 'a picture of one line of text (default: a sample)')
    .option('--model <file>', "a text recogniser in ONNX (default: PaddleOCR's PP-OCRv4)")
    .option('--alphabet <file>', "the recogniser's characters, one a line (default: PP-OCRv4's)")
    .option('--trace <file>', 'where to write the trace', 'trace.json');
  perform(addSessionFlags(ocr), async () => (await import('./commands/ocr.js')).ocr);

  const doctor = program.command('doctor').description('show the CPU, the usable cores, the chosen target and why');
  perform(addSessionFlags(doctor), async () => (await import('./commands/doctor.js')).doctor);
}

import { join } from 'node:path';
import { runServer } from 'verdaccio';

const folder = process.argv[2];
const server = await runServer({
  configPath: join(folder, 'verdaccio.yaml'),
  self_path: folder,
  storage: join(folder, 'storage'),
  auth: { htpasswd: { file: join(folder, 'htpasswd') } },
  uplinks: {},
  packages: { '**': { access: '$all', publish: '$all' } },
  web: { enable: false },
  log: { type: 'stdout', level: 'fatal' },
});
server.listen(0, '127.0.0.1', () => process.send(server.address().port));
process.on('disconnect', () => process.exit());

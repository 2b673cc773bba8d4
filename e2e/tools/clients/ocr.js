// Prints the lines of text that @gutenye/ocr-node finds in a picture.
import Ocr from '@gutenye/ocr-node';

const ocr = await Ocr.create();
console.log(JSON.stringify(await ocr.detect(process.argv[2])));

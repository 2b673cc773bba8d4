import { score } from './score.mjs';

void score().then((result) => console.log(JSON.stringify(result)));

// `require('piscina')` is the class itself, which has the other exports as its properties.
// eslint-disable-next-line @typescript-eslint/no-require-imports, no-undef
module.exports = require('#bundle').Piscina;

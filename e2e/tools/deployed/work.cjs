const { counter } = require('@heddle/per-thread');

exports.square = (x) => {
  counter('squares').add();
  return x * x;
};

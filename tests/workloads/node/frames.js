// frames.js MILLISECONDS: each kind of frame in turn, for that much CPU time each.
const vm = require('vm');
const zlib = require('zlib');

function spin(x) {
  for (let i = 0; i < 20000; i++) x = Math.imul(x, 31) ^ i; // the hot line
  return x;
}

function repeat(part) {
  const end = process.cpuUsage().user + process.argv[2] * 1000;
  while (process.cpuUsage().user < end) {
    for (let i = 0; i < 10; i++) part(); // the calling line
  }
}

function recurse(depth) {
  return depth ? recurse(depth - 1) + 1 : spin(1);
}

function fibonacci(n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

class Größe {
  constructor() {
    this.size = spin(2);
  }
}

const table = {};
table.inferred = function () {
  return spin(3);
};

const text = Array.from({ length: 2000 }, (_, i) => i * i).join(' ');

function deflate() {
  zlib.deflateSync(text);
}

function match() {
  return /(\d+) (\d+) x/.test(text);
}

function sort() {
  [3, 1, 2].sort(function compare(a, b) { return spin(a) - spin(b); });
}

function nested() {
  JSON.stringify({ toJSON() { return spin(4); } });
}

async function resumed() {
  await null;
  repeat(new vm.Script('\r\n\r\n(function 世界(f) { return () => f(5) })', { filename: 'other.js' })
    .runInThisContext()(spin));
}

function main() {
  repeat(() => recurse(40));
  repeat(() => fibonacci(20));
  repeat(() => new Größe());
  for (const part of [table.inferred, deflate, match, sort, nested]) repeat(part);
  resumed();
}

main();
setTimeout(() => {}, 200); // a process that has exited cannot be read

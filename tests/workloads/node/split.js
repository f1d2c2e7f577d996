// split.js [MILLISECONDS [worker]]: three functions that take 60, 30 and 10% of the time.
// It prints "ready" once they are optimised, and ends after that much CPU time.
// Each loop waits for a division, so that it is as fast as the others, however it is compiled.
const { Worker, isMainThread } = require('worker_threads');

function heavy(x) {
  for (let i = 0; i < 60000; i++) x = (x + i) % 1000003;
  return x;
}

function medium(x) {
  for (let i = 0; i < 30000; i++) x = (x + i) % 1000003;
  return x;
}

function light(x) {
  for (let i = 0; i < 10000; i++) x = (x + i) % 1000003;
  return x;
}

function work(x) {
  for (let i = 0; i < 20; i++) x = light(medium(heavy(x)));
  return x;
}

function main(milliseconds) {
  for (let round = 0, x = 1; process.cpuUsage().user < milliseconds * 1000; round++) {
    x = work(x);
    if (round === 30) require('fs').writeSync(1, 'ready\n');
  }
}

if (isMainThread && process.argv[3]) new Worker(__filename, { argv: [process.argv[2]] });
else main(Number(process.argv[2] ?? 600000));

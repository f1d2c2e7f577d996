// hung.js wait|spin: never returns to the event loop. It first prints V8's own view of its stack.
'use strict';

const cell = new Int32Array(new SharedArrayBuffer(4));
const report = () => require('fs').writeSync(1, `${new Error().stack}\nready\n`);

function wait() {
  report(); Atomics.wait(cell, 0, 0);
}

function spin() {
  report(); for (;;) cell[0]++;
}

function handle(how) {
  (how === 'spin' ? spin : wait)();
}

setTimeout(function onTimer() {
  handle(process.argv[2]);
});

// steady.js FILE: parses the source of acorn with acorn for ever, and counts the rounds in FILE.
const fs = require('fs');

const path = '/usr/share/nodejs/acorn/dist/acorn.js';
const acorn = require(path);
const source = fs.readFileSync(path, 'utf8');
const file = fs.openSync(process.argv[2], 'w');
const count = Buffer.alloc(4);

function round() {
  acorn.parse(source, { ecmaVersion: 2020 });
}

for (let rounds = 1; ; rounds++) {
  round();
  count.writeUInt32BE(rounds);
  fs.writeSync(file, count, 0, count.length, 0);
}

// churn.js GENERATIONS: new functions and closures that soon die, under constant collection.
// Generation N names its thread GenN, and runs only functions with GenN in their names. Most
// are gone before they can be read, and the last few live long enough to be named.
// It needs --expose-gc and --allow-natives-syntax.
const fs = require('fs');

function source(name, optimise, lasts) {
  return `
    function make${name}(k) {
      return function closure${name}(x) {
        for (let i = 0; i < 40; i++) x = Math.imul(x, k) ^ i;
        return [x];
      };
    }
    function run${name}(n) {
      let x = 1;
      while (n--) x = make${name}(n)(x)[0];
      return x;
    }
    %PrepareFunctionForOptimization(run${name});
    run${name}(50);
    ${optimise ? `%OptimizeFunctionOnNextCall(run${name});` : ''}
    run${name}(${optimise ? 60000 : 6000});
    ${lasts ? `for (const end = Date.now() + 50; Date.now() < end;) run${name}(6000);` : ''}`;
}

for (let generation = 0; generation < process.argv[2]; generation++) {
  const name = `Gen${1000 + generation}`;

  fs.writeFileSync('/proc/self/comm', name);
  // eslint-disable-next-line no-new-func
  new Function(source(name, generation % 3, generation >= process.argv[2] - 10))();
  global.gc();
}

// node shop.js FUNCTION CALLS: that function aborts after it has been called so many times.
const calls = Number(process.argv[3]);
const actions = [Math.abs, Math.sign, Math.floor, Math.ceil, Math.round, process.abort];

const shop = {
  checkout(n) { return actions[n < calls ? n % 5 : 5](n) + 1; },
  refund(n) { return actions[n < calls ? n % 5 : 5](n) - 1; },
};

function serve() {
  let sum = 0;
  for (let n = 0; ; n++) sum += shop[process.argv[2]](n);
}

serve();

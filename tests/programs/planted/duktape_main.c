/* Runs small scripts. The argument changes their order and their data. */
#include "duktape.h"

static const char *const scripts[] = {
    "var a = []; for (var i = 0; i < N; i++) a.push(i * 7 % 11); a.sort().reverse().join('-')",
    "JSON.stringify(JSON.parse('{\"a\":[1,2,{\"b\":null}],\"n\":' + N + '}'), null, 2)",
    "('order ' + N + ' of 12').replace(/(\\d+) (o.)/g, '$2 $1').split(' ').concat(['x']).slice(1)",
    "function f(n) { return n < 2 ? n : f(n - 1) + f(n - 2) } f(N % 5 + 3).toFixed(2)",
    "var o = {get x() { return N }, y: 1}; Object.defineProperty(o, 'z', {value: 2});"
    "for (var k in o) o[k]; delete o.y; Object.keys(Object.freeze(o)).length + o.x",
    "try { null.x } catch (e) { String(e.stack) } finally { N }",
    "var b = new Uint8Array(N + 8); b.set([1, 2]); new DataView(b.buffer).getInt16(1);"
    "Duktape.dec('base64', Duktape.enc('base64', b.subarray(2)))",
    "new Date(N * 1e10).toISOString() + encodeURIComponent('a b/' + N).toUpperCase()",
    "var p = new Proxy({}, {get: function (t, k) { return k }}); p['k' + N] + ('q' in p)",
    "(function () { var c = N; return function () { return c++ + arguments.length } })()"
    ".bind(null, 1).apply(null, [2, 3])",
    "var t = new Duktape.Thread(function (v) { Duktape.Thread.yield(v + 1) });"
    "Duktape.Thread.resume(t, N); Duktape.gc()",
    "out: for (var j = 0; j < N; j++) switch (j % 3) { case 0: continue; case 2: break out }"
    "with ({w: 1}) eval('w + j')",
    "[3, N, 5].map(function (x) { return x / 3 }).filter(isFinite).splice(0, 2).toString()",
    "CBOR.decode(CBOR.encode({list: [N, 'two', 3.5]})).list.indexOf('two')",
};

int main(int count, char **words)
{
    int seed = atoi(words[1]), total = sizeof scripts / sizeof *scripts;
    duk_context *context = duk_create_heap_default();
    duk_push_int(context, 9 + 4 * seed);
    duk_put_global_string(context, "N");
    for (int i = 0; i < total; i++) {
        duk_peval_string(context, scripts[(i * (1 + 2 * seed) + 5 * seed) % total]);
        duk_safe_to_string(context, -1);
        duk_pop(context);
    }
    duk_destroy_heap(context);
    return 0;
}

import java.lang.reflect.Field;

/** Reads a bad address, in the way that its argument names. */
public class Depot {
    static sun.misc.Unsafe unsafe;

    static long price(long address) {
        return unsafe.getLong(address);
    }

    static long stock(long address) {
        return unsafe.getInt(address) * 3L;
    }

    static long read(String what, long address) {
        return 1 + (what.equals("price") ? price(address) : stock(address));
    }

    // In the interpreter, the calls of these two return to one and the same address.
    static long ping(int depth, String what, long address) {
        return depth == 0 ? read(what, address) : pong(depth - 1, what, address);
    }

    static long pong(int depth, String what, long address) {
        return ping(depth, what, address);
    }

    public static void main(String[] arguments) throws Exception {
        Field field = sun.misc.Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        unsafe = (sun.misc.Unsafe) field.get(null);
        long good = unsafe.allocateMemory(8);
        for (int i = Integer.parseInt(arguments[1]); i > 0; i--) {
            read(arguments[0], good);
        }
        ping(8, arguments[0], 8);
    }
}

/** Writes through a null pointer in the JVM's own code, which then aborts. */
public class Busy {
    public static void main(String[] arguments) throws Exception {
        var field = sun.misc.Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        ((sun.misc.Unsafe) field.get(null)).putLong(0, 1);
    }
}

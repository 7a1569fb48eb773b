import java.lang.reflect.Field;

public class Shop {
    static void restock(sun.misc.Unsafe unsafe) {
        unsafe.putAddress(8, 1);
    }

    public static void main(String[] arguments) throws Exception {
        Field field = sun.misc.Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        restock((sun.misc.Unsafe) field.get(null));
    }
}

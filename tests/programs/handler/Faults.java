/** Makes the JVM take faults of its own. With an argument, it first loads that library. */
public class Faults {
    static int length(String text) {
        return text.length();
    }

    static int deep(int depth) {
        return deep(depth + 1) + 1;
    }

    static int caught;

    static void provoke() {
        for (int i = 1; i <= 200000; i++) {
            try {
                length(i % 50000 == 0 ? null : "text");
            } catch (NullPointerException expected) {
                caught++;
            }
        }
        try {
            deep(0);
        } catch (StackOverflowError expected) {
            caught++;
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        if (arguments.length > 0) {
            System.load(arguments[0]);
        }
        provoke();
        Thread thread = new Thread(Faults::provoke);
        thread.start();
        thread.join();
        System.out.println("caught " + caught);
    }
}

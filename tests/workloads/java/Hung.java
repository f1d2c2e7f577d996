import java.util.concurrent.CyclicBarrier;

/** Two threads wait for each other's monitor, one spins, and the main one sleeps. */
public class Hung {
    static final CyclicBarrier BOTH_HOLD_ONE = new CyclicBarrier(3);
    static volatile long progress;

    static void meet() {
        try {
            BOTH_HOLD_ONE.await();
        } catch (Exception e) {
            throw new IllegalStateException(e);
        }
    }

    static void transfer(Object from, Object to) {
        synchronized (from) {
            meet();
            synchronized (to) {
                progress++;
            }
        }
    }

    static void spin() {
        while (true) progress++;
    }

    public static void main(String[] arguments) throws InterruptedException {
        Object a = new Object(), b = new Object();

        new Thread(() -> transfer(a, b), "w0").start();
        new Thread(() -> transfer(b, a), "w1").start();
        meet();
        new Thread(Hung::spin, "spinner").start();
        System.out.println("ready");
        Thread.sleep(3600_000);
    }
}

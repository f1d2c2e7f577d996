// Loads, runs and drops classes that differ only in their names, so that the JVM puts other methods
// and other code at the same addresses. While class GenN runs, its thread is called GenN.
// Churn MILLISECONDS CLASSES: it keeps that many loaded.
import java.nio.charset.StandardCharsets;
import java.util.function.LongUnaryOperator;

public class Churn {
	static volatile long sink;

	public static class Gen00000 implements LongUnaryOperator {
		static long leaf(long x) {
			for (int i = 0; i < 200; i++) x = x * 31 + (x >> 7);
			return x;
		}

		static long middle(long x) { return leaf(x) + leaf(x + 1); }

		public long applyAsLong(long x) { return middle(x) + middle(x + 1); }
	}

	static class Loader extends ClassLoader {
		LongUnaryOperator make(String template, String name) throws Exception {
			byte[] bytes = template.replace("Gen00000", name).getBytes(StandardCharsets.ISO_8859_1);

			return (LongUnaryOperator) defineClass(null, bytes, 0, bytes.length).getConstructor().newInstance();
		}
	}

	static void churn(long milliseconds, int count) throws Exception {
		String template = new String(Churn.class.getResourceAsStream("Churn$Gen00000.class").readAllBytes(),
			StandardCharsets.ISO_8859_1);
		LongUnaryOperator[] loaded = new LongUnaryOperator[count];
		var threads = java.lang.management.ManagementFactory.getThreadMXBean();

		for (int n = 1; n < 100000 && threads.getCurrentThreadCpuTime() < milliseconds * 1000000; n++) {
			String name = "Gen" + Integer.toString(100000 + n).substring(1);

			Thread.currentThread().setName(name);
			loaded[n % count] = new Loader().make(template, name);
			for (int i = 0; i < 1500; i++) sink = loaded[n % count].applyAsLong(sink);
			if (n % (count + 7) == 0) System.gc();
		}
	}

	public static void main(String[] arguments) throws Exception {
		Thread thread = new Thread(() -> {
			try {
				churn(Long.parseLong(arguments[0]), Integer.parseInt(arguments[1]));
			} catch (Exception failure) {
				throw new RuntimeException(failure);
			}
		});

		thread.start();
		thread.join();
	}
}

// Runs every kind of frame under known callers. Frames MILLISECONDS gives each that much CPU time.
import java.lang.management.ManagementFactory;
import java.util.function.LongUnaryOperator;
import java.util.zip.Deflater;

public class Frames {
	static volatile long sink;
	static long budget;
	static final byte[] text = new byte[1 << 16], copy = new byte[1 << 16];
	static final Object[] kept = new Object[1 << 14];

	static long spin(long x) {
		for (int i = 0; i < 20000; i++) x = x * 31 + (x >> 7); // the hot line
		return x;
	}

	static long overloaded(int x) { return spin(x); }
	static long overloaded(String[] x) { return spin(x.length); }
	static long recurse(int depth) { return depth == 0 ? spin(1) : recurse(depth - 1) + 1; }
	static long fibonacci(long n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

	static long deflate() {
		Deflater deflater = new Deflater();
		deflater.setInput(text);
		deflater.finish();
		long size = deflater.deflate(copy);
		deflater.end();
		return size;
	}

	static long allocate(long x) {
		for (int i = 0; i < 4000; i++) {
			int at = (int) ((x = x * 31 + 7) >>> 20) % 8192 & 8191;
			kept[at] = new long[8];
			kept[at + 8192] = kept[i];
		}
		return x;
	}

	static class Shape { long area(long x) { return spin(x); } }
	static class Square extends Shape { long area(long x) { return spin(x + 1); } }
	static Shape shape = new Shape();

	// Loading Square invalidates this method's compiled code while it is on the stack.
	static long deoptimised(boolean now) {
		return shape.area(1) + invalidate(now);
	}

	static long invalidate(boolean now) {
		if (now) {
			shape = (Shape) make();
			repeat(Frames::spin);
		}
		return 0;
	}

	static Object make() { return new Square(); }

	// The JVM calls a class's initialiser from its own code, between two runs of Java frames.
	static class Initialised {
		static { repeat(Frames::spin); }
	}

	static void repeat(LongUnaryOperator part) {
		var threads = ManagementFactory.getThreadMXBean();
		for (long end = threads.getCurrentThreadCpuTime() + budget; threads.getCurrentThreadCpuTime() < end;)
			for (int i = 0; i < 8; i++) sink = part.applyAsLong(sink);
	}

	public static void main(String[] arguments) throws Exception {
		budget = Long.parseLong(arguments[0]) * 1000000;
		new java.util.Random(1).nextBytes(text);
		repeat(x -> overloaded(1) + overloaded(arguments));
		repeat(x -> recurse(40));
		repeat(x -> fibonacci(18));
		repeat(x -> deflate());
		repeat(Frames::allocate);
		repeat(x -> { for (int i = 0; i < 64; i++) System.arraycopy(text, 0, copy, 0, text.length); return x; });
		repeat(x -> deoptimised(false));
		deoptimised(true);
		new Initialised();
		Thread.sleep(300); // a process that has exited cannot be read
	}
}

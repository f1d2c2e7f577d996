// Virtual threads that wait deep in a stack, and then work. Parked MILLISECONDS
// Only the frames that stay frozen tell the two paths apart, and they alternate much faster than a
// profiler could read the heap. So a caller from any other moment than the sample's shows as wrong.

public class Parked {
	static final Object monitor = new Object();
	static volatile long sink;
	static volatile Object garbage;

	static long spin(long x) {
		for (int i = 0; i < 30000; i++) x = x * 31 + (x >> 7);
		return x;
	}

	static void underLeft() {
		sink = spin(sink);
		garbage = new byte[20000];
	}

	static void underRight() {
		synchronized (monitor) {
			sink = spin(sink);
		}
	}

	// It has more arguments than there are registers, and they lie between two frames.
	static long descend(int depth, boolean left, long a, long b, long c, long d, long e, long f) {
		if (depth % 20 == 0) Thread.yield();
		if (depth > 0) return descend(depth - 1, left, b, c, d, e, f, a) + a;
		if (left) underLeft();
		else underRight();
		return f;
	}

	static void left() {
		sink = descend(59, true, 1, 2, 3, 4, 5, 6);
	}

	static void right() {
		sink = descend(69, false, 1, 2, 3, 4, 5, 6);
	}

	static void work(long end) {
		while (System.nanoTime() < end) {
			left();
			right();
		}
	}

	public static void main(String[] arguments) throws Exception {
		long end = System.nanoTime() + Long.parseLong(arguments[0]) * 1000000;
		Runnable task = () -> work(end);
		Thread[] threads = new Thread[4];

		for (int i = 0; i < threads.length; i++)
			threads[i] = (Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task);
		for (Thread thread : threads) thread.join();
	}
}

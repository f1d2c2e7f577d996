// Spends 60%, 30% and 10% of its time in three methods, until it is ended or ROUNDS are done.
// Split [platform|virtual] [ROUNDS]. It prints a line once the methods have been compiled.
public class Split {
	static volatile long sink;

	static long heavy(long x) {
		for (int i = 0; i < 60000; i++) x = x * 31 + (x >> 7);
		return x;
	}

	static long medium(long x) {
		for (int i = 0; i < 30000; i++) x = x * 31 + (x >> 7);
		return x;
	}

	static long light(long x) {
		for (int i = 0; i < 10000; i++) x = x * 31 + (x >> 7);
		return x;
	}

	static void work(long rounds) {
		for (long round = 0; round < rounds; round++) {
			sink = heavy(sink);
			sink = medium(sink);
			sink = light(sink);
			if (round == 1000) System.out.println("ready");
		}
	}

	public static void main(String[] arguments) throws Exception {
		long rounds = arguments.length > 1 ? Long.parseLong(arguments[1]) : Long.MAX_VALUE;
		Runnable task = () -> work(rounds);

		if (arguments.length > 0 && arguments[0].equals("virtual"))
			((Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task)).join();
		else
			task.run();
	}
}

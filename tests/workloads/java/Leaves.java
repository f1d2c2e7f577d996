import java.util.zip.CRC32;

/** Calls the JVM's routines, where no safepoint is, and after each an inlined method that has one. */
public class Leaves {
	static final byte[] FROM = new byte[4096], TO = new byte[4096];
	static final CRC32 SUM = new CRC32();
	static double sink;

	/** The tests keep this and work from being inlined. */
	static void apart() {
		sink++;
	}

	static void after() {
		apart();
	}

	static void power(int i) {
		sink += Math.pow(i, 1.1);
	}

	static void work(int i) {
		power(i);
		after();
		System.arraycopy(FROM, 0, TO, 0, 2048 + i % 2048);
		after();
		SUM.update(FROM, 0, 1024);
		after();
		sink += System.nanoTime();
		after();
		sink += i * 1e30 % 3.7;
		after();
		sink += i * 1e30f % 3.7f;
		after();
	}

	public static void main(String[] arguments) {
		for (long i = 0; ; i++) {
			work((int) i & 0xffffff);
			if (i == 100000)
				System.out.println("ready");
		}
	}
}

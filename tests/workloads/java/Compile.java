// Runs javac several times in one JVM. Compile TIMES ARGUMENT...
import java.util.Arrays;

public class Compile {
	public static void main(String[] arguments) {
		for (int i = 0; i < Integer.parseInt(arguments[0]); i++)
			if (com.sun.tools.javac.Main.compile(Arrays.copyOfRange(arguments, 1, arguments.length)) != 0)
				System.exit(1);
	}
}

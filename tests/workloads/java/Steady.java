// Parses, searches and formats a document for ever, at a steady cost for each round, in stacks some
// 50 frames deep. Steady FILE logs each 25 rounds as tests/bench/turns.py wants.
import java.io.FileOutputStream;
import java.io.StringReader;
import java.lang.management.ManagementFactory;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import javax.xml.parsers.DocumentBuilder;
import javax.xml.parsers.DocumentBuilderFactory;
import org.xml.sax.InputSource;

public class Steady {
	static final Pattern WORD = Pattern.compile("(item|name)-(\\d+)");
	static volatile long sink;

	static long round(DocumentBuilder parser, int callers) throws Exception {
		if (callers > 0) return round(parser, callers - 1) + 1;
		String text = IntStream.range(0, 40).mapToObj(id -> String.format("<a id='%d'>item-%x</a>", id, id))
			.collect(Collectors.joining("", "<list>", "</list>"));

		return WORD.matcher(parser.parse(new InputSource(new StringReader(text))).getDocumentElement()
			.getTextContent()).results().count();
	}

	public static void main(String[] arguments) throws Exception {
		DocumentBuilder parser = DocumentBuilderFactory.newInstance().newDocumentBuilder();
		var log = new FileOutputStream(arguments[0]);
		var threads = ManagementFactory.getThreadMXBean();

		for (;;) {
			long began = System.nanoTime(), used = threads.getCurrentThreadCpuTime();

			for (int i = 0; i < 25; i++) sink = round(parser, 30);
			used = threads.getCurrentThreadCpuTime() - used;
			log.write((began + " " + System.nanoTime() + " " + used + "\n").getBytes());
		}
	}
}

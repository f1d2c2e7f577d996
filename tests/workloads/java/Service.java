// A web service on Jetty, with a filter and compression. It prints its port.
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.EnumSet;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import javax.servlet.DispatcherType;
import javax.servlet.http.HttpServlet;
import javax.servlet.http.HttpServletRequest;
import javax.servlet.http.HttpServletResponse;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.server.handler.gzip.GzipHandler;
import org.eclipse.jetty.servlet.ServletContextHandler;
import org.eclipse.jetty.servlets.HeaderFilter;

public class Service extends HttpServlet {
	protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
		response.setContentType("application/json");
		response.getWriter().print(IntStream.range(0, 50)
			.mapToObj(id -> String.format("{\"id\": %d, \"path\": \"%s\"}", id, request.getRequestURI()))
			.collect(Collectors.joining(", ", "[", "]")));
	}

	public static void main(String[] arguments) throws Exception {
		Server server = new Server(new InetSocketAddress("127.0.0.1", 0));
		ServletContextHandler context = new ServletContextHandler(ServletContextHandler.SESSIONS);

		context.addServlet(Service.class, "/*");
		context.addFilter(HeaderFilter.class, "/*", EnumSet.of(DispatcherType.REQUEST))
			.setInitParameter("headerConfig", "set Cache-Control: no-store");
		context.setGzipHandler(new GzipHandler());
		server.setHandler(context);
		server.start();
		System.out.println(server.getURI().getPort());
	}
}

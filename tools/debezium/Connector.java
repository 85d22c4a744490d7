// Runs a Debezium connector, and posts its events as Debezium Server's HTTP sink would.
//
//     java -cp 'LIBS/*' Connector.java PROPERTIES URL LOG
//
// Each batch is sent until it is accepted, and is then added to the file LOG.

import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.Properties;

public class Connector {
    static final int MAX_ATTEMPTS = 600;
    static final HttpClient CLIENT = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();

    public static void main(String[] arguments) throws IOException {
        var properties = new Properties();
        properties.load(Files.newBufferedReader(Path.of(arguments[0])));
        DebeziumEngine.ChangeConsumer<ChangeEvent<String, String>> consumer = (events, committer) -> {
            var body = new StringBuilder();
            events.forEach(event -> body.append(event.value()).append('\n'));
            if (!events.isEmpty()) {
                deliver(body.toString(), URI.create(arguments[1]), Path.of(arguments[2]));
            }
            for (var event : events) {
                committer.markProcessed(event);
            }
            committer.markBatchFinished();
        };
        DebeziumEngine.create(Json.class).using(properties).notifying(consumer).build().run();
    }

    static void deliver(String body, URI url, Path log) throws InterruptedException {
        var request = HttpRequest.newBuilder(url).POST(HttpRequest.BodyPublishers.ofString(body)).build();
        for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
            try {
                var reply = CLIENT.send(request, HttpResponse.BodyHandlers.ofString());
                if (reply.statusCode() == 200) {
                    Files.writeString(log, body, StandardOpenOption.CREATE, StandardOpenOption.APPEND);
                    return;
                }
                System.err.println(reply.body());
            } catch (IOException error) {
                System.err.println(error);
            }
            Thread.sleep(100);
        }
        throw new IllegalStateException("chsink did not accept the events");
    }
}

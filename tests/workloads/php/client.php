<?php
// usage: client.php SOCKET SCRIPT COUNT: asks a FastCGI server to run a script that many times.

function record($type, $data)
{
    return pack("CCnnxx", 1, $type, 1, strlen($data)) . $data;
}

$parameters = "";
foreach (["SCRIPT_FILENAME" => $argv[2], "REQUEST_METHOD" => "GET"] as $name => $value)
    $parameters .= pack("CN", strlen($name), strlen($value) | 1 << 31) . $name . $value;
for ($i = 0; $i < $argv[3]; $i++) {
    $server = stream_socket_client("unix://$argv[1]");
    fwrite($server, record(1, pack("nx6", 1)) . record(4, $parameters) . record(4, "") . record(5, ""));
    if (!preg_match("/\r\n\r\n\d+/", stream_get_contents($server)))
        exit(1);
}

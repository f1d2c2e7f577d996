<?php
// usage: split.php MS [READY]: as python/split.py.

function hot($count)
{
    for ($total = 0; $count--;)
        $total += $count * $count % 7 + $count * $count % 5; // hot line
    return $total;
}

function warm($count)
{
    for ($total = 0; $count--;)
        $total += $count * $count % 7 + $count * $count % 5;
    return $total;
}

function cold($count)
{
    for ($total = 0; $count--;)
        $total += $count * $count % 7 + $count * $count % 5;
    return $total;
}

function cpu_time()
{
    $used = getrusage();
    return ($used["ru_utime.tv_sec"] + $used["ru_stime.tv_sec"]) * 1000000
        + $used["ru_utime.tv_usec"] + $used["ru_stime.tv_usec"];
}

function main($arguments)
{
    $spent = ["hot" => 0, "warm" => 0, "cold" => 0];
    if (count($arguments) > 2)
        touch($arguments[2]);
    while (array_sum($spent) < $arguments[1] * 1000) {
        foreach (["hot" => 6, "warm" => 3, "cold" => 1] as $part => $times) {
            $began = cpu_time();
            $part(60000 * $times);
            $spent[$part] += cpu_time() - $began;
        }
    }
    foreach ($spent as $part => $cpu)
        file_put_contents(getenv("WORKLOAD_TIMES") ?: "/dev/null", "$part $cpu $cpu\n", FILE_APPEND);
}

main($argv);

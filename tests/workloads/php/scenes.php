<?php
// usage: scenes.php MS: spends that CPU time in each of PHP's ways to run code.

namespace App;

function cpu_time()
{
    $used = getrusage();
    return ($used["ru_utime.tv_sec"] + $used["ru_stime.tv_sec"]) * 1000
        + ($used["ru_utime.tv_usec"] + $used["ru_stime.tv_usec"]) / 1000;
}

function spin()
{
    for ($end = cpu_time() + $GLOBALS["argv"][1]; cpu_time() < $end;)
        for ($i = 0; $i < 50000; $i++);
}

class Parser
{
    function parse() { spin(); }
    function __destruct() { spin(); }
}

function produce() { yield spin(); }
function relay() { yield from produce(); }
function delegate() { yield 0; yield from relay(); }
function consume() { foreach (delegate() as $_); }
function nest($depth) { $depth ? yield from nest($depth - 1) : yield spin(); }
function compare() { spin(); return 0; }
function in_fiber() { \Fiber::suspend(); spin(); }
function in_child() { spin(); }
function descend($depth) { $depth ? descend($depth - 1) : spin(); }
function größe() { 计算(); }
function 计算() { spin(); }

function read_random()
{
    for ($end = cpu_time() + $GLOBALS["argv"][1]; cpu_time() < $end;)
        random_bytes(100000);
}

function leaf_0() { for ($i = 0; $i < 20000; $i++); }
function leaf_1() { for ($i = 0; $i < 20000; $i++); }

// Each closure is freed at once. Its line tells which leaf it calls.
function generate()
{
    for ($end = cpu_time() + 3 * $GLOBALS["argv"][1], $n = 0; cpu_time() < $end; $n = 1 - $n)
        eval(str_repeat("\n", $n) . "(function () { \\App\\leaf_$n(); })();");
}

function main()
{
    (new Parser)->parse();
    (new class { function run() { spin(); } })->run();
    (function () { spin(); })(); // closure line
    consume();
    foreach (nest(100) as $_);
    $pair = [1, 2];
    usort($pair, "App\\compare");
    eval("App\\spin();");
    descend(50);
    größe();
    read_random();
    generate();
    if (class_exists("Fiber")) {
        $fiber = new \Fiber("App\\in_fiber");
        $fiber->start();
        $fiber->resume();
    }
    if (function_exists("pcntl_fork"))
        pcntl_fork() ? pcntl_wait($status) : in_child();
}

for ($i = 0; $i < 8; $i++)
    spin(); // while the walker is loaded
main();

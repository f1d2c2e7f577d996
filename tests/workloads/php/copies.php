<?php
// usage: copies.php: spends its time in the C library's memcpy, on one line.

function copy_twice($text)
{
    for ($i = 0; $i < 10000; $i++) {
        $copy = $text . $text; // the copy
        for ($j = 0; $j < 20; $j++);
    }
}

copy_twice(str_repeat("x", 300000));

<?php
// A page for php-fpm.

class Listing
{
    function row($number)
    {
        return preg_replace_callback("/\d+/", fn ($digits) => md5($digits[0]), "item $number");
    }

    function render()
    {
        return json_encode(array_map([$this, "row"], range(1, 5000)));
    }
}

echo strlen((new Listing)->render());

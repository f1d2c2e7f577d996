# usage: loops.pl: spends its time in the conditions of two loops, and in the last lines of two blocks.
use strict;

sub costly { my $i = 0; $i++ while $i < 30_000; 0 }

my ($text, $n) = ('ab' x 50_000, 0);
while (costly() || $n < 200) {    # a call
    $n++;
}
until ($text =~ /[cd]\d/ || $n == 3000) {    # a match
    $n++;
}
while ($n++ < 3200) {
    {
        costly();    # in a block
    }
}
while ($n++ < 6000) {
    $text =~ /[cd]\d/;    # in a body
}

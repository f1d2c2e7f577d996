# usage: split.pl MS [READY]: as python/split.py.
use strict;
use Time::HiRes qw(clock_gettime CLOCK_THREAD_CPUTIME_ID);

sub hot {
    my $total = 0;
    for my $number (1 .. shift) {
        $total += $number * $number;    # hot line
    }
}

sub warm {
    my $total = 0;
    for my $number (1 .. shift) {
        $total += $number * $number;
    }
}

sub cold {
    my $total = 0;
    for my $number (1 .. shift) {
        $total += $number * $number;
    }
}

sub main {
    my %spent;
    open my $ready, '>', $ARGV[1] if @ARGV > 1;
    while ($spent{hot} + $spent{warm} + $spent{cold} < $ARGV[0] / 1000) {
        for ([hot => 6], [warm => 3], [cold => 1]) {
            my ($part, $times) = @$_;
            my $began = clock_gettime(CLOCK_THREAD_CPUTIME_ID);
            main->can($part)->(25_000 * $times);
            $spent{$part} += clock_gettime(CLOCK_THREAD_CPUTIME_ID) - $began;
        }
    }
    open my $log, '>>', $ENV{WORKLOAD_TIMES} // '/dev/null';
    print $log "$_ $spent{$_} $spent{$_}\n" for keys %spent;
}

main();

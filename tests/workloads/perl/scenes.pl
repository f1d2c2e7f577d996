# usage: scenes.pl MS: spends that CPU time in each of Perl's ways to run code.
use strict;
use utf8;
use threads;
use List::Util qw(first any);
use Sub::Util qw(set_subname);
use Time::HiRes qw(clock_gettime CLOCK_THREAD_CPUTIME_ID);

sub now { 1000 * clock_gettime(CLOCK_THREAD_CPUTIME_ID) }

sub spin {
    for (my $end = now() + $ARGV[0]; now() < $end;) {
        for my $i (1 .. 10_000) { }
    }
}

BEGIN { spin() for 1 .. 8 }    # outlasts the loading of the walker

package App::Parser {
    sub parse   { main::spin() }
    sub DESTROY { main::spin() }
}

sub in_thread { spin() }
sub in_child  { spin() }
sub in_eval   { eval { spin() } }
sub in_match  { 'a' =~ /a(?{ spin() })/ }
sub in_signal { spin() }
sub inner     { spin() }
sub outer     { eval { &any(\&inner, 1) } }
sub descend   { $_[0] ? descend($_[0] - 1) : spin() }
sub größe     { 计算() }
sub 计算      { spin() }

sub read_random {
    open my $file, '<', '/dev/urandom';
    for (my $end = now() + $ARGV[0]; now() < $end;) { sysread $file, my $bytes, 100_000 }
}

sub leaf_0 { for my $i (1 .. 5000) { } }
sub leaf_1 { for my $i (1 .. 5000) { } }

# Each sub is freed at once. Its line tells which leaf it calls.
sub generate {
    for (my ($end, $n) = (now() + 3 * $ARGV[0], 0); now() < $end; $n = 1 - $n) {
        eval("\n" x $n . "sub { leaf_$n() }")->();
    }
}

sub main {
    bless([], 'App::Parser')->parse;
    sub { spin() }->();    # closure line
    threads->create(\&in_thread)->join;
    set_subname(renamed => sub { spin() })->();
    in_eval();
    in_match();
    eval 'spin()';
    my @sorted = sort { spin(); 0 } 1, 2;
    &first(\&outer, 1);
    local $SIG{USR1} = \&in_signal;
    kill USR1 => $$;
    descend(50);
    größe();
    read_random();
    generate();
    fork ? wait : in_child();
}

main();

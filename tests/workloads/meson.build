# Programs to profile. The comment at the top of each source says what it does.
frame_pointers = ['-fno-omit-frame-pointer']
no_frame_pointers = ['-fomit-frame-pointer']

# One line a program, sorted: its name, its source and its compiler flags.
workloads = [
  ['bpfrunner', 'bpfrunner.c', frame_pointers],
  ['bystander', 'bystander.c', frame_pointers],
  ['caller', 'caller.c', frame_pointers],
  ['faulter', 'faulter.c', frame_pointers],
  ['faulter-nofp', 'faulter.c', no_frame_pointers],
  ['hog', 'hog.c', frame_pointers],
  ['jitter', 'jitter.c', frame_pointers],
  ['kernelheavy', 'kernelheavy.c', frame_pointers],
  ['loader', 'loader.c', frame_pointers],
  ['noperf', 'noperf.c', frame_pointers],
  ['oddnames', 'oddnames.c', frame_pointers],
  ['opener', 'opener.c', frame_pointers],
  ['periodic', 'periodic.c', frame_pointers],
  ['remapper', 'remapper.c', frame_pointers],
  ['phases', 'phases.c', ['-O0'] + frame_pointers],
  ['renamer', 'renamer.c', frame_pointers],
  ['seeker', 'seeker.c', frame_pointers],
  ['shortlived', 'shortlived.c', frame_pointers],
  ['sleeper', 'sleeper.c', frame_pointers],
  ['split', 'split.c', frame_pointers],
  ['stuck', 'stuck.c', ['-g', '-O2'] + frame_pointers],
  ['stuck-nofp', 'stuck.c', ['-g', '-O2'] + no_frame_pointers],
  ['waiter', 'waiter.c', frame_pointers],
]
if host_machine.cpu_family() == 'x86_64'
  workloads += [['brancher', 'brancher.c', ['-g'] + frame_pointers],
    ['skid', 'skid.c', ['-O2'] + no_frame_pointers],
    ['skid-fp', 'skid.c', ['-O2'] + frame_pointers]]
endif
foreach workload : workloads
  executable(workload[0], workload[1], c_args: workload[2], include_directories: top,
    dependencies: threads)
endforeach

# A breakpoint needs the address of their variable before they start.
foreach name : ['churn', 'crowd', 'writer']
  executable(name, name + '.c', c_args: frame_pointers + ['-fno-pie'], link_args: '-no-pie',
    override_options: 'b_pie=false', pie: false, include_directories: top, dependencies: threads)
endforeach

# One program, built in each way that changes how it is unwound: name, flags, linker flags, PIE.
stack_builds = [
  ['stacks', [], [], true],
  ['stacks-debugframe', ['-g', '-fno-asynchronous-unwind-tables', '-fno-unwind-tables'], [], true],
  ['stacks-fp', frame_pointers, [], true],
  ['stacks-nopie', [], [], false],
  ['stacks-static', [], ['-static'], false],
]
if cc.has_link_argument('-fuse-ld=lld')
  stack_builds += [['stacks-lld', [], ['-fuse-ld=lld'], true],
    ['stacks-lld-nopie', [], ['-fuse-ld=lld'], false]]
endif
if host_machine.cpu_family() == 'x86_64'
  stack_builds += [['stacks-ibt', ['-fcf-protection'], ['-Wl,-z,ibtplt'], true]]
endif
foreach build : stack_builds
  executable(build[0], 'stacks.c',
    c_args: ['-O2'] + no_frame_pointers + build[1] + (build[3] ? [] : ['-fno-pie']),
    link_args: ['-Wl,-z,lazy'] + build[2] + (build[3] ? [] : ['-no-pie']),
    override_options: ['b_pie=false', 'b_sanitize=none'], pie: build[3],
    include_directories: top, dependencies: threads)
endforeach

# With the shared libgcc, and stripped with its own.
foreach build : [['jumps', no_frame_pointers, []], ['jumps-fp', frame_pointers, []],
    ['jumps-static', no_frame_pointers, ['-static', '-s']]]
  executable(build[0], 'jumps.c', c_args: ['-O2', '-fexceptions', '-fno-pie'] + build[1],
    link_args: ['-no-pie'] + build[2], override_options: ['b_pie=false', 'b_sanitize=none'],
    pie: false, include_directories: top, dependencies: threads)
endforeach

# Two builds that differ in one name, as programs and as libraries.
foreach name : ['alpha', 'omega']
  executable(name, 'named.c', c_args: '-DNAME=in_' + name, include_directories: top)
  shared_module(name, 'named.c', c_args: '-DNAME=in_' + name, include_directories: top)
endforeach

# Not workloads: they are preloaded into the daemon, in place of a PMU's driver or of its counts.
shared_module('fakepmu', 'fakepmu.c', dependencies: dl, override_options: 'b_sanitize=none')
shared_module('miscount', 'miscount.c', override_options: 'b_sanitize=none')

# Programs to profile. The comment at the top of each source says what it does.
frame_pointers = ['-fno-omit-frame-pointer']
no_frame_pointers = ['-fomit-frame-pointer']

# One line a program, sorted: its name, its source and its compiler flags.
workloads = [
  ['bystander', 'bystander.c', frame_pointers],
  ['faulter', 'faulter.c', frame_pointers],
  ['faulter-nofp', 'faulter.c', no_frame_pointers],
  ['kernelheavy', 'kernelheavy.c', frame_pointers],
  ['renamer', 'renamer.c', frame_pointers],
  ['shortlived', 'shortlived.c', frame_pointers],
  ['split', 'split.c', frame_pointers],
]
foreach workload : workloads
  executable(workload[0], workload[1], c_args: workload[2], include_directories: top,
    dependencies: threads)
endforeach

# A breakpoint needs the address of their variable before they start.
foreach name : ['crowd', 'writer']
  executable(name, name + '.c', c_args: frame_pointers + ['-fno-pie'], link_args: '-no-pie',
    override_options: 'b_pie=false', pie: false, include_directories: top, dependencies: threads)
endforeach

/*
 * The commands of opfs. Each gets its own name as argv[0], parses its options with getopt_long,
 * answers --help, and returns the exit status.
 */
#pragma once

int opfs_check(int argc, char **argv);
int opfs_decode(int argc, char **argv);
int opfs_legacy(int argc, char **argv);
int opfs_list(int argc, char **argv);
int opfs_load(int argc, char **argv);
int opfs_run(int argc, char **argv);
int opfs_save(int argc, char **argv);
int opfs_share(int argc, char **argv);
int opfs_stacks(int argc, char **argv);
int opfs_stat(int argc, char **argv);

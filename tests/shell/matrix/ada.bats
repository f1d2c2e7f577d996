# The names of a program that GNAT has built.
load ../helpers
load ../stack_helpers
load ../inline_helpers

@test "an inlined function of Ada has the name of its symbol" {
	need_command gnatmake
	cat >prog.adb <<-'END'
		procedure Prog is
		   Pages : array (1 .. 400) of String (1 .. 4096) with Volatile;
		   procedure Step with Inline_Always is
		   begin
		      for I in Pages'Range loop Pages (I) (1) := 'x'; end loop;
		   end Step;
		begin
		   Step;
		end Prog;
	END
	gnatmake -q -O2 -g prog.adb
	mount_fs
	fault_counter
	profile ./prog
	assert_between "$(folded_sum ';_ada_prog;prog__step ')" 1 500
}

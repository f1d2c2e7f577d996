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

@test "overloads have a row each, inlined or not" {
	local level

	need_command gnatmake
	cat >prog.adb <<-'END'
		procedure Prog is
		   Pages : array (1 .. 400) of String (1 .. 4096) with Volatile;
		   procedure Step (Unused : Integer) is
		   begin
		      for I in 1 .. 100 loop Pages (I) (1) := 'x'; end loop;
		   end Step;
		   procedure Step (Unused : Float) is
		   begin
		      for I in 101 .. 400 loop Pages (I) (1) := 'y'; end loop;
		   end Step;
		begin
		   Step (1);
		   Step (1.0);
		end Prog;
	END
	mount_fs
	fault_counter
	for level in -O0 -O2; do
		gnatmake -f -q "$level" -g prog.adb
		profile ./prog
		assert_near "$(folded_sum ';prog__step([.][0-9]+)? ')" 100 5
		assert_near "$(folded_sum ';prog__step__2([.][0-9]+)? ')" 300 5
	done
}

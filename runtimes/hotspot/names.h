/* From the names in class files to those in reports. */
#pragma once

#include "base/text.h"

/* How much of its signature a method's name needs, to differ from its overloads. */
enum op_java_detail {
	OP_JAVA_NAME,       /* a.B.f */
	OP_JAVA_PARAMETERS, /* a.B.f(String, int[]) */
	OP_JAVA_SIGNATURE,  /* a.B.f(java.lang.String, int[]): void */
};

/* Appends a class's name with dots, and without the address that a hidden class has in it. */
void op_java_class_name(struct op_text *text, const char *class_name);
/* Appends the part of a name that follows the method's own, from a descriptor such as (I)V. */
void op_java_signature(struct op_text *text, const char *descriptor, enum op_java_detail detail);
/* Appends a source file's path below the root of its packages. */
void op_java_source_path(struct op_text *text, const char *class_name, const char *file);

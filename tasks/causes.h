/* Why a sample's thread, mapping or unwind rules are not known. None of these blocks or locks. */
#pragma once

#include "tasks/internal.h"

enum op_cause op_why_no_thread(const struct op_tasks *tasks, const struct op_sample *sample);
/* For an address in none of the process's mappings. */
enum op_cause op_why_unmapped(const struct op_tasks *tasks, const struct op_process *process);
/* For an image whose unwind index is not ready. */
enum op_cause op_why_no_rules(const struct op_image *image);

/* Temporary folders and files for cmocka tests. Anything that goes wrong fails the test. */
#pragma once

#include <stddef.h>

/* A cmocka setup and teardown: `*state` is the path of a new, empty folder, and is then removed
 * with all that it holds. */
int folder_setup(void **state);
int folder_teardown(void **state);

#define folder_test(test) cmocka_unit_test_setup_teardown(test, folder_setup, folder_teardown)

/* Creates or replaces FOLDER/NAME, and the folders that `name` goes through. */
void file_write(const char *folder, const char *name, const void *data, size_t size);
void file_write_string(const char *folder, const char *name, const char *string);

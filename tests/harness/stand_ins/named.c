/* A library that counts only by its name, or by a text in it: a UCX plug-in, a GTL, a PSM2. */
const char* stand_in_text(void) { return TEXT; }

/* Firmware that does nothing. The linker is told to keep the malloc family. */
int main(void) { return 0; }

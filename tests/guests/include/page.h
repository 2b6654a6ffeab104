#define PAGE 4096

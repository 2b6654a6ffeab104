/* Character classes, for ASCII. */
#include "runtime.h"

static int within(int c, int first, int last) { return c >= first && c <= last; }

WEAK int isdigit(int c) { return within(c, '0', '9'); }
WEAK int islower(int c) { return within(c, 'a', 'z'); }
WEAK int isupper(int c) { return within(c, 'A', 'Z'); }
WEAK int isprint(int c) { return within(c, ' ', '~'); }
WEAK int isspace(int c) { return c == ' ' || within(c, '\t', '\r'); }
WEAK int isalpha(int c) { return islower(c) || isupper(c); }
WEAK int isalnum(int c) { return isalpha(c) || isdigit(c); }
WEAK int isxdigit(int c) { return isdigit(c) || within(c | 0x20, 'a', 'f'); }
WEAK int tolower(int c) { return isupper(c) ? c - 'A' + 'a' : c; }
WEAK int toupper(int c) { return islower(c) ? c - 'a' + 'A' : c; }

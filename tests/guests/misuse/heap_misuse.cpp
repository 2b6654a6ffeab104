/* Misuses of the heap in C++, each with a sound twin. */
#include <memory>
#include <string>
#include <vector>

#include "scenarios.h"

struct Account {
    int number = 1;
    volatile int balance = 0;
};

/* Owns its bytes. */
struct Buffer {
    char *bytes = new char[20]();
    ~Buffer() { delete[] bytes; }
};

/* std::string itself is in the compiled part of the library. This one comes from the headers. */
struct Traits : std::char_traits<char> {};
using String = std::basic_string<char, Traits>;

static Account *volatile global;

SCENARIO(after_new_array)
{
    volatile short *items = new short[5];
    items[4 + faulty] = 1; /* after_new_array: overrun */
    delete[] items;
}

SCENARIO(after_a_vector)
{
    std::vector<int> items(6);
    USE(items.data());
    items[5 + faulty] = 1; /* after_a_vector: overrun */
    USE(items.data());
}

SCENARIO(member_of_deleted)
{
    Account *account = new Account;
    delete (faulty ? account : nullptr);
    USE(account->balance); /* member_of_deleted: use-after-free */
    delete (faulty ? nullptr : account);
}

SCENARIO(element_of_a_grown_vector)
{
    std::vector<int> items(4);
    items.reserve(5 - faulty);
    volatile int *first = &items[0];
    items.push_back(1);
    USE(*first); /* element_of_a_grown_vector: use-after-free */
}

SCENARIO(text_of_a_grown_string)
{
    String text(40, 'a');
    const char *old = text.c_str();
    text.append(text.capacity() - text.size() + faulty, 'b');
    USE(strlen(old)); /* text_of_a_grown_string: use-after-free */
}

SCENARIO(bytes_after_a_destructor)
{
    Buffer outer;
    volatile char *bytes;
    {
        Buffer inner;
        bytes = faulty ? inner.bytes : outer.bytes;
    }
    bytes[19] = 1; /* bytes_after_a_destructor: use-after-free */
}

SCENARIO(pointer_after_a_reset)
{
    auto owner = std::make_unique<Account>();
    Account *account = owner.get();
    if (faulty)
        owner.reset();
    account->balance = 1; /* pointer_after_a_reset: use-after-free */
}

SCENARIO(double_delete)
{
    Account *account = new Account;
    USE(account);
    delete account;
    Account *volatile again = faulty ? account : nullptr;
    delete again; /* double_delete: bad-free */
    USE(0);
}

SCENARIO(never_deleted)
{
    global = new Account; /* never_deleted: leak */
    if (faulty)
        global = nullptr;
}

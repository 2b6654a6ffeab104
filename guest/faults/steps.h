/* A base allocator is made of small steps, and a guest replaces the one that it gets wrong.

   The base defines `sound_split`, marks it REPLACEABLE(split), and calls STEP(split)(...). That
   runs the guest's `split` if it defines one, and `sound_split` if not. */
#define REPLACEABLE(name) extern __typeof__(sound_##name) name __attribute__((weak))
#define STEP(name) (name ? name : sound_##name)

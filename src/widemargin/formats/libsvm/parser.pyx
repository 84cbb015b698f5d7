"""Parses lines of LIBSVM text: some leading numbers, then index:value pairs."""

from cpython.conversion cimport PyOS_string_to_double
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.math cimport NAN, isfinite
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport strncmp

import numpy as np

from widemargin.core.limits import MAX_FEATURES

cdef enum:
    EXACT_DIGITS = 19  # any 19 digits fit in 64 bits
    EXACT_POWER = 22  # 10^22 is the last power of ten that float64 holds exactly
    MAX_POWER = 64

cdef int64_t max_index = MAX_FEATURES
cdef double exact_powers[EXACT_POWER + 1]
# 10^q is a little above power_bits[q + MAX_POWER] * power_scale[q + MAX_POWER], or equal to it.
cdef uint64_t power_bits[2 * MAX_POWER + 1]
cdef double power_scale[2 * MAX_POWER + 1]


cdef int fill_powers() except -1:
    cdef object power, scaled, shift  # Python's integers, which do not overflow
    for power in range(EXACT_POWER + 1):
        exact_powers[power] = float(10**power)
    for power in range(-MAX_POWER, MAX_POWER + 1):
        scaled = (10 ** (power + MAX_POWER) << 300) // 10 ** <object>MAX_POWER
        shift = scaled.bit_length() - 64
        power_bits[power + MAX_POWER] = scaled >> shift
        power_scale[power + MAX_POWER] = 2 ** (shift - 300)
    return 0


fill_powers()


class LineError(ValueError):
    """A malformed line. `args` are its number in the text, from 0, and the cause."""


cdef inline bint is_digit(char letter) noexcept:
    return c'0' <= letter <= c'9'


cdef inline bint is_blank(char letter) noexcept:
    return letter == c' ' or letter == c'\t'


cdef inline bint ends_line(char letter) noexcept:
    return letter == c'\n' or letter == c'#'


cdef inline bint ends_word(char letter) noexcept:
    return is_blank(letter) or ends_line(letter)


cdef inline const char *skip_blanks(const char *at) noexcept:
    while is_blank(at[0]):
        at += 1
    return at


cdef inline const char *skip_word(const char *at) noexcept:
    while not ends_word(at[0]):
        at += 1
    return at


cdef inline uint64_t high_product(uint64_t a, uint64_t b) noexcept:
    """The top 64 bits of a * b. MSVC has no 128-bit integer."""
    cdef uint64_t a_low = a & 0xFFFFFFFFU, b_low = b & 0xFFFFFFFFU
    cdef uint64_t middle = (a >> 32) * b_low + (a_low * b_low >> 32)
    cdef uint64_t other = a_low * (b >> 32) + (middle & 0xFFFFFFFFU)
    return (a >> 32) * (b >> 32) + (middle >> 32) + (other >> 32)


cdef inline double scale_by_ten(uint64_t digits, int64_t power) noexcept:
    """digits * 10^power, correctly rounded, or NaN where that takes more than 64 bits to tell."""
    if digits == 0:
        return 0.0
    # Clinger's case: both operands are exact, so one operation rounds once.
    if digits >> 53 == 0 and -EXACT_POWER <= power <= EXACT_POWER:
        return digits / exact_powers[-power] if power < 0 else digits * exact_powers[power]
    if not -MAX_POWER <= power <= MAX_POWER:
        return NAN
    # The idea of Eisel and Lemire. With both factors scaled to 64 bits, the true product lies in
    # [top, top + 2) * 2^64, so it rounds as `top` does unless that range touches a midpoint.
    cdef int shift = 0, step = 32
    while step:
        if digits >> (64 - step) == 0:
            digits <<= step
            shift += step
        step >>= 1
    cdef uint64_t top = high_product(digits, power_bits[power + MAX_POWER])
    cdef int spare = 10 + <int>(top >> 63)
    cdef uint64_t half = <uint64_t>1 << (spare - 1)
    cdef uint64_t rest = top & (2 * half - 1)
    if rest == half or rest == half - 1:
        return NAN
    cdef double rounded = <double><int64_t>((top >> spare) + (rest > half)) * (2 * half)
    return rounded * 2.0**64 / (<uint64_t>1 << shift) * power_scale[power + MAX_POWER]


cdef inline const char *read_number(const char *start, double *number) except? NULL:
    """Read a word that is a finite decimal number. Return its end, or NULL if it is none."""
    cdef const char *at = start + (start[0] == c'-' or start[0] == c'+')
    cdef uint64_t digits = 0
    cdef int64_t n_digits = 0, n_significant = 0, power = 0, exponent = 0
    cdef bint in_fraction = False, is_small
    cdef char *unused
    while True:
        if is_digit(at[0]):
            digits = 10 * digits + (at[0] - c'0')
            n_digits += 1
            n_significant += (n_significant | digits) != 0
            power -= in_fraction
        elif at[0] == c'.' and not in_fraction:
            in_fraction = True
        else:
            break
        at += 1
    if n_digits == 0:
        return NULL
    if at[0] == c'e' or at[0] == c'E':
        is_small = at[1] == c'-'
        at += 2 if is_small or at[1] == c'+' else 1
        if not is_digit(at[0]):
            return NULL
        while is_digit(at[0]):
            exponent = min(10 * exponent + (at[0] - c'0'), <int64_t>1 << 40)
            at += 1
        power += -exponent if is_small else exponent
    if not ends_word(at[0]):
        return NULL
    cdef double value = scale_by_ten(digits, power) if n_significant <= EXACT_DIGITS else NAN
    if isfinite(value):
        number[0] = -value if start[0] == c'-' else value
        return at
    number[0] = PyOS_string_to_double(start, &unused, NULL)
    return at if isfinite(number[0]) else NULL


cdef inline const char *read_index(const char *at, int64_t *index) noexcept:
    """Read digits and a colon. Return what follows them, or NULL if they are not there."""
    if not is_digit(at[0]):
        return NULL
    index[0] = 0
    while is_digit(at[0]):
        index[0] = min(10 * index[0] + (at[0] - c'0'), max_index + 1)
        at += 1
    return at + 1 if at[0] == c':' else NULL


cdef str word_at(const char *at):
    cdef Py_ssize_t length = skip_word(at) - at
    return at[:min(length, 40)].decode("utf-8", "replace") + ("..." if length > 40 else "")


cdef str misfit(const char *at, str expected):
    """Say that the word at `at` is not what was expected, and guess why."""
    cdef str word = word_at(at)
    cdef str value = word.rpartition(":")[2].lower().lstrip("+-")
    cdef str cause = f"expected {expected}, but found {repr(word) if word else 'no more'}."
    if "\0" in word or "\ufffd" in word:
        return f"{cause} Is the file UTF-16 (pass --encoding), or compressed but not named so?"
    if value in ("nan", "na", "inf", "infinity", "?"):
        return f"{cause} Fill in the missing and infinite values, or drop those rows."
    if "," in word and ":" in word:
        return f"{cause} Use a decimal point, and put spaces between the pairs."
    return cause


def parse_lines(str text not None, Py_ssize_t n_leading):
    """Parse lines that each end in a newline.

    Return `(lines, leading, values, indices, indptr)`: the line of each row, counting from 0; its
    `n_leading` first numbers; and its pairs as compressed sparse rows, with indices and zeros as
    they are written. A row that begins with a pair has NaN for its one leading number.
    """
    # Every scan below stops at a newline, so this keeps them all inside the text.
    if not text.endswith("\n") or n_leading < 1:
        raise ValueError("The text must end in a newline, and rows must have a leading number.")
    cdef Py_ssize_t size
    cdef const char *at = PyUnicode_AsUTF8AndSize(text, &size)
    cdef const char *end = at + size
    cdef const char *after
    # A number and its separator take at least two bytes, and a pair four.
    cdef int64_t[::1] lines = np.empty(size // 2 + 1, np.int64)
    cdef int64_t[::1] indptr = np.empty(size // 2 + 2, np.int64)
    cdef double[::1] leading = np.empty(size // 2 + 1)
    cdef double[::1] values = np.empty(size // 4 + 1)
    cdef int32_t[::1] indices = np.empty(size // 4 + 1, np.int32)
    cdef Py_ssize_t line = 0, n_rows = 0, n_entries = 0, place
    cdef int64_t index = 0, previous
    indptr[0] = 0
    while at < end:
        at = skip_blanks(at)
        if not ends_line(at[0]):
            for place in range(n_rows * n_leading, (n_rows + 1) * n_leading):
                after = read_number(at, &leading[place])
                if after:
                    at = skip_blanks(after)
                elif n_leading == 1 and read_index(at, &index):
                    leading[place] = NAN
                else:
                    raise LineError(line, misfit(at, "a finite number before the pairs"))
            if at[0] == c'q' and strncmp(at, b"qid:", 4) == 0:
                at = skip_blanks(skip_word(at))
            previous = -1
            while not ends_line(at[0]):
                after = read_index(at, &index)
                if after:
                    after = read_number(skip_blanks(after), &values[n_entries])
                if not after:
                    raise LineError(line, misfit(at, "index:value with a finite number"))
                if index > max_index:
                    raise LineError(
                        line, f"the index in {word_at(at)!r} is past the limit of {max_index:,}."
                    )
                if index <= previous:
                    raise LineError(
                        line,
                        f"feature index {index} follows {previous}, but indices must increase. "
                        "Sort each line by index.",
                    )
                indices[n_entries] = <int32_t>index
                n_entries += 1
                previous = index
                at = skip_blanks(after)
            lines[n_rows] = line
            n_rows += 1
            indptr[n_rows] = n_entries
        while at[0] != c'\n':
            at += 1
        at += 1
        line += 1
    return (
        np.array(lines[:n_rows]),
        np.array(leading[:n_rows * n_leading]).reshape(n_rows, n_leading),
        np.array(values[:n_entries]),
        np.array(indices[:n_entries]),
        np.array(indptr[:n_rows + 1]),
    )

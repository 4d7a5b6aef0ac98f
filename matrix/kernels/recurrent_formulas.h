// One frame of a recurrent unit, with PyTorch's formulas and order of gates.
//
// As with elementwise_formulas.h there is no include guard. A back end includes that file, defines `logistic`, and then
// includes this.
//
// `forward` takes the gates' input sums at the front of `kept`, fills it for `backward`, and returns the output.
// `backward` takes the output's error, and `carry`, which is the error of `memory`. It gives the errors at the input
// sums, and returns the one at the last gate's recurrent sum. The other gates' two sums have the same error.

template <class V>
NERV_FORMULA V squash(V x) {
    return constant<V>(2) * logistic(x + x) - constant<V>(1);
}

template <class V>
NERV_FORMULA V through_logistic(V error, V y) {
    return flush_tiny(SigmoidGrad::apply(error, y));
}

template <class V>
NERV_FORMULA V through_squash(V error, V y) {
    return flush_tiny(error * (constant<V>(1) - y * y));
}

/// Its memory is the cell.
struct Lstm {
    static constexpr int kGates = kernels::gate_count(kernels::Cell::lstm);
    static constexpr bool kSumsDiffer = false;
    enum Kept : std::uint8_t { admit, retain, candidate, emit, before };

    template <class V>
    static NERV_FORMULA V forward(V* kept, const V* recurrent, V& memory) {
        kept[admit] = logistic(kept[admit] + recurrent[admit]);
        kept[retain] = logistic(kept[retain] + recurrent[retain]);
        kept[candidate] = squash(kept[candidate] + recurrent[candidate]);
        kept[emit] = logistic(kept[emit] + recurrent[emit]);
        kept[before] = memory;
        memory = kept[retain] * memory + kept[admit] * kept[candidate];
        return kept[emit] * squash(memory);
    }

    template <class V>
    static NERV_FORMULA V backward(V* errors, const V* kept, V error, V& carry) {
        const V shown = squash(kept[retain] * kept[before] + kept[admit] * kept[candidate]);
        const V at_cell = carry + through_squash(error * kept[emit], shown);
        errors[admit] = through_logistic(at_cell * kept[candidate], kept[admit]);
        errors[retain] = through_logistic(at_cell * kept[before], kept[retain]);
        errors[candidate] = through_squash(at_cell * kept[admit], kept[candidate]);
        errors[emit] = through_logistic(error * shown, kept[emit]);
        carry = flush_tiny(at_cell * kept[retain]);
        return errors[emit];
    }
};

/// Its memory is its output.
struct Gru {
    static constexpr int kGates = kernels::gate_count(kernels::Cell::gru);
    static constexpr bool kSumsDiffer = true;
    enum Kept : std::uint8_t { reset, retain, candidate, recalled, before };

    template <class V>
    static NERV_FORMULA V forward(V* kept, const V* recurrent, V& memory) {
        kept[reset] = logistic(kept[reset] + recurrent[reset]);
        kept[retain] = logistic(kept[retain] + recurrent[retain]);
        kept[candidate] = squash(kept[candidate] + kept[reset] * recurrent[candidate]);
        kept[recalled] = recurrent[candidate];
        kept[before] = memory;
        memory = kept[candidate] + kept[retain] * (memory - kept[candidate]);
        return memory;
    }

    template <class V>
    static NERV_FORMULA V backward(V* errors, const V* kept, V error, V& carry) {
        const V whole = error + carry;
        errors[candidate] = through_squash(whole * (constant<V>(1) - kept[retain]), kept[candidate]);
        errors[retain] = through_logistic(whole * (kept[before] - kept[candidate]), kept[retain]);
        errors[reset] = through_logistic(errors[candidate] * kept[recalled], kept[reset]);
        carry = flush_tiny(whole * kept[retain]);
        return errors[candidate] * kept[reset];
    }
};

/// Calls `body<Formulas, T>()` for a sweep's cell and element type.
template <class Body>
void with_cell(const kernels::Sweep& sweep, const Body& body) {
    const auto typed = [&]<class T>() {
        sweep.cell == kernels::Cell::lstm ? body.template operator()<Lstm, T>() : body.template operator()<Gru, T>();
    };
    sweep.gates.type == Type::Double ? typed.template operator()<double>() : typed.template operator()<float>();
}

#include "speech/batch.h"

#include <algorithm>
#include <cstring>

#include "ops/checks.h"
#include "ops/copy.h"

namespace nerv::speech {

Matrix copy_of_bytes(Device device, std::span<const std::byte> bytes) {
    const Matrix on_host = Matrix::packed(kHost, Type::Byte, 1, std::ssize(bytes));
    std::memcpy(on_host.view().data, bytes.data(), bytes.size());
    return ops::brought_to(on_host, device, Type::Byte);
}

Batch::Batch(const Matrices& out, const Matrices& in) {
    std::vector<kernels::Utterance> utterances;
    Index rows = 0;
    for (std::size_t k = 0; k < in.size(); ++k) {
        utterances.push_back({out[k].view(), in[k].view(), rows});
        rows += out[k].nrow();
    }
    if (utterances.size() > 1) table_ = {in.front().device(), utterances};
    batch_ = {std::ssize(utterances), rows, utterances.front(), table_.data()};
}

Matrices computable_features(const Matrices& features) {
    Matrices computable;
    for (const Matrix& m : features) {
        ops::require_floating(m);
        ops::require_alike(features.front(), m);
        if (m.empty()) continue;
        if (!computable.empty() && m.ncol() != computable.front().ncol()) {
            fail("features of one batch differ in width: ", computable.front().ncol(), " columns, and then ", m);
        }
        computable.push_back(ops::brought_to(m, m.device(), m.type() == Type::Double ? Type::Double : Type::Float));
    }
    return computable;
}

Matrices transform_features(const Matrices& features, Index widening,
                            const std::function<Matrices(const Matrices&)>& op) {
    const Matrices computable = computable_features(features);
    const Matrices computed = computable.empty() ? Matrices{} : op(computable);
    Matrices results;
    auto next = computed.begin();
    for (const Matrix& m : features) {
        results.push_back(m.empty() ? m.like(m.nrow(), m.ncol() * widening)
                                    : ops::brought_to(*next++, m.device(), m.type()));
    }
    return results;
}

}  // namespace nerv::speech

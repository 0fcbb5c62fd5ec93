#include "ui/window/record_dialog.h"

#include "graph/analysis/axes.h"
#include "graph/core/node_text.h"
#include "graph/core/text.h"
#include "launch/environments.h"
#include "launch/source.h"
#include "ui/window/dialogs.h"
#include "ui/window/recent.h"

#include <QCheckBox>
#include <QComboBox>
#include <QDialogButtonBox>
#include <QFile>
#include <QFileInfo>
#include <QFormLayout>
#include <QLabel>
#include <QLineEdit>
#include <QPlainTextEdit>
#include <QPushButton>
#include <QSpinBox>

#include "ui/document/model_names.h"
#include <QCompleter>
#include <QSettings>
#include <QStringListModel>
#include <cmath>

namespace fusescope {
namespace {

QLabel* plainLabel(const QString& text) {
    auto* label = new QLabel(text);
    label->setTextFormat(Qt::PlainText);
    label->setWordWrap(true);
    return label;
}

QLineEdit* lineEdit(const QString& name, const QString& placeholder) {
    auto* edit = new QLineEdit;
    edit->setAccessibleName(name);
    edit->setPlaceholderText(placeholder);
    return edit;
}

QSpinBox* spinBox(const QString& name, int most, const QString& ifZero, const QString& suffix = {}) {
    auto* box = new QSpinBox;
    box->setAccessibleName(name);
    box->setMaximum(most);
    box->setSpecialValueText(ifZero);
    box->setSuffix(suffix);
    return box;
}

QLayout* rowOf(std::initializer_list<std::pair<QString, QWidget*>> fields) {
    auto* row = new QHBoxLayout;
    for (const auto& [text, widget] : fields) {
        if (!text.isEmpty()) {
            row->addSpacing(8);
            row->addWidget(new QLabel(text));
        }
        row->addWidget(widget, 1);
    }
    return row;
}

/// "net.py" and "Net" for "net.py:Net". Any other source stays whole.
std::pair<QString, QString> fileAndName(const QString& source) {
    const qsizetype colon = source.lastIndexOf(".py:");
    return colon < 0 ? std::pair(source, QString())
                     : std::pair(source.left(colon + 3), source.mid(colon + 4));
}

} // namespace

RecordDialog::RecordDialog(const Request& request, const QString& hint, QWidget* parent)
    : QDialog(parent), initial_(request), form_(new QFormLayout(this)),
      source_(lineEdit(tr("File or name"), tr("net.py, net.pt2, torchvision:resnet18, timm:NAME, hf:ID"))),
      model_(new QComboBox), inputs_(new QPlainTextEdit), verdict_(plainLabel({})),
      dims_(lineEdit(tr("Axis names"), tr("batch,seq; a semicolon between inputs"))),
      init_(lineEdit(tr("Arguments"), tr("Of the class or builder: depth=2; config.width=64"))),
      kwargs_(lineEdit(tr("Arguments of forward"), tr("use_cache=False"))),
      weights_(lineEdit(tr("Weights"), tr("A state dict, checkpoint or safetensors file"))),
      python_(new QComboBox), mode_(new QComboBox), device_(new QComboBox),
      seed_(spinBox(tr("Seed"), std::numeric_limits<int>::max(), {})),
      timeout_(spinBox(tr("Time limit"), 1'000'000, tr("None"), " s")),
      repeat_(spinBox(tr("Warm passes"), 10'000, tr("Automatic"))),
      pretrained_(new QCheckBox(tr("Download &pretrained weights (torchvision, timm, hf)"))),
      statistics_(new QCheckBox(tr("Record &value ranges, and find the first NaN"))),
      compile_(new QCheckBox(tr("Find what torch.&compile makes of it"))),
      backward_(new QCheckBox(tr("Record the &backward pass too"))),
      slowPath_(new QCheckBox(tr("&Open nn.Transformer layers that run as one op"))),
      trust_(new QCheckBox(tr("&Trust the file: allow pickled objects"))) {
    setWindowTitle(tr("Record a model"));
    setMinimumWidth(600);
    source_->setObjectName("source");
    model_->setObjectName("model");
    model_->setEditable(true);
    inputs_->setPlaceholderText(tr("One on each line: 1x3x224x224, or input_ids=1x16:int64"));
    inputs_->setTabChangesFocus(true);
    inputs_->setFixedHeight((fontMetrics().lineSpacing() * 3) + 12);
    verdict_->setObjectName("verdict");
    mode_->addItems({tr("Default"), tr("Eval"), tr("Train")});
    mode_->setAccessibleName(tr("Mode"));
    python_->setObjectName("python");
    python_->setEditable(true);
    python_->setAccessibleName(tr("Python"));
    python_->lineEdit()->setAccessibleName(tr("Python"));
    python_->lineEdit()->setPlaceholderText(tr("fusescope's own, with torch for the CPU"));
    python_->setInsertPolicy(QComboBox::NoInsert);
    python_->setCompleter(nullptr);
    connect(python_, &QComboBox::activated, this,
            [this](int index) { python_->setEditText(python_->itemData(index).toString()); });
    python_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
    device_->setEditable(true);
    device_->addItems({"cpu", "meta", "cuda", "mps", "xpu"});
    device_->setAccessibleName(tr("Device"));
    repeat_->setToolTip(
        tr("Runs this many more passes, and keeps their median times. Automatic is 3 if the pass is short."));

    auto* buttons = new QDialogButtonBox(QDialogButtonBox::Cancel);
    record_ = buttons->addButton(tr("Run and record"), QDialogButtonBox::AcceptRole);
    record_->setShortcut(Qt::CTRL | Qt::Key_Return);
    if (!hint.isEmpty()) {
        form_->addRow(plainLabel(hint));
    }
    form_->addRow(tr("File or name"), withBrowse(source_));
    form_->addRow(tr("&Model"), model_);
    form_->addRow(tr("&Inputs"), inputs_);
    form_->addRow(" ", verdict_);
    form_->addRow(tr("&Axis names"), dims_);
    form_->addRow(tr("Ar&guments"), init_);
    form_->addRow(tr("For &forward"), kwargs_);
    form_->addRow(tr("Weights"), withBrowse(weights_));
    form_->addRow(tr("Python"), withBrowse(python_->lineEdit(), python_));
    form_->addRow(tr("Mode"), rowOf({{"", mode_}, {tr("Device"), device_}}));
    form_->addRow(tr("Warm passes"),
                  rowOf({{"", repeat_}, {tr("Seed"), seed_}, {tr("Time limit"), timeout_}}));
    for (QCheckBox* box : {statistics_, compile_, backward_, pretrained_, slowPath_, trust_}) {
        form_->addRow(" ", box);
    }
    form_->addRow(plainLabel(
        tr("Recording runs the model's code. Loading a .pt, .pt2 or .pth file can run code too.")));
    form_->addRow(buttons);
    record_->setDefault(true);

    const auto [file, name] = fileAndName(QString::fromStdString(request.source));
    source_->setText(file);
    fill(request);
    connect(model_, &QComboBox::currentTextChanged, this, &RecordDialog::onModel);
    onSource();
    if (!name.isEmpty()) {
        model_->setCurrentText(name);
    }
    if (!hint.isEmpty() ||
        !request.inputs.empty()) { // What was just tried counts for more than what is remembered.
        const QString guess = inputs_->toPlainText();
        fill(request);
        inputs_->setPlainText(request.inputs.empty() ? guess : inputs_->toPlainText());
    }
    connect(buttons, &QDialogButtonBox::accepted, this, &QDialog::accept);
    connect(buttons, &QDialogButtonBox::rejected, this, &QDialog::reject);
    connect(source_, &QLineEdit::textChanged, this, [this] {
        trust_->setChecked(false); // It was given to one file.
        onSource();
    });
    connect(inputs_, &QPlainTextEdit::textChanged, this, &RecordDialog::check);
    for (const QLineEdit* edit : {dims_, init_, kwargs_, device_->lineEdit()}) {
        connect(edit, &QLineEdit::textChanged, this, &RecordDialog::check);
    }
    check();
    inputs_->selectAll();
    offerNames();
    const bool lacksModel = form_->isRowVisible(model_) && model_->currentText().isEmpty();
    const bool lacksInputs =
        !hint.isEmpty() || (form_->isRowVisible(model_) && inputs_->toPlainText() == guessed_);
    source_->selectAll();
    (request.source.empty() ? static_cast<QWidget*>(source_)
     : lacksModel           ? static_cast<QWidget*>(model_)
     : lacksInputs          ? static_cast<QWidget*>(inputs_)
                            : source_)
        ->setFocus();
}

/// Asking the libraries takes seconds, so their last answer serves until then.
void RecordDialog::offerNames() {
    const QStringList examples{"example:resnet", "example:transformer", "example:qat"};
    auto* names = new QStringListModel(examples + QSettings().value("models").toStringList(), this);
    auto* completer = new QCompleter(names, this);
    completer->setFilterMode(Qt::MatchContains);
    completer->setCaseSensitivity(Qt::CaseInsensitive);
    source_->setCompleter(completer);
    connect(
        source_, &QLineEdit::textEdited, this,
        [=, this] {
            listing_.start([=, this](const Job::Channel& channel) {
                return [=, this, found = libraryModels(channel.stop)] {
                    QSettings().setValue("models", found);
                    if (names->stringList() != examples + found) {
                        names->setStringList(examples + found);
                        if (source_->hasFocus() && !found.contains(source_->text())) {
                            completer->complete();
                        }
                    }
                };
            });
        },
        Qt::SingleShotConnection);
}

void RecordDialog::offerEnvironments() {
    const QString chosen = python_->currentText();
    const QFileInfo source(source_->text().trimmed());
    python_->clear();
    python_->addItem(tr("fusescope's own"), QString());
    for (const Environment& each :
         environmentsWithTorch(source.isFile() ? source.path().toStdString() : ".")) {
        python_->addItem(QString::fromStdString(printable("torch " + each.torch + " in " +
                                                          each.python.parent_path().parent_path().string())),
                         QString::fromStdString(each.python));
    }
    python_->setEditText(chosen);
}

void RecordDialog::fill(const Request& request) {
    inputs_->setPlainText(QString::fromStdString(join(request.inputs, "\n")));
    dims_->setText(QString::fromStdString(join(request.dims, "; ")));
    weights_->setText(QString::fromStdString(request.weights));
    python_->setEditText(QString::fromStdString(request.python));
    init_->setText(QString::fromStdString(join(request.init, "; ")));
    kwargs_->setText(QString::fromStdString(join(request.kwargs, "; ")));
    mode_->setCurrentIndex(request.training ? 1 + static_cast<int>(*request.training) : 0);
    device_->setCurrentText(QString::fromStdString(request.device));
    seed_->setValue(static_cast<int>(request.seed));
    timeout_->setValue(static_cast<int>(std::min(std::ceil(request.timeout), 1e6)));
    repeat_->setValue(static_cast<int>(request.repeat));
    pretrained_->setChecked(request.pretrained);
    statistics_->setChecked(request.statistics);
    compile_->setChecked(request.compile);
    backward_->setChecked(request.backward);
    slowPath_->setChecked(!request.fastPath);
    trust_->setChecked(request.trust);
}

Request RecordDialog::request() const {
    const auto textOf = [](const QLineEdit* edit) { return edit->text().trimmed().toStdString(); };
    const QString name = form_->isRowVisible(model_) ? model_->currentText().trimmed() : QString();
    Request result{.source = textOf(source_) + (name.isEmpty() ? "" : ":" + name.toStdString()),
                   .inputs = split(inputs_->toPlainText().toStdString(), '\n'),
                   .dims = split(textOf(dims_), ';'),
                   .init = split(textOf(init_), ';'),
                   .kwargs = split(textOf(kwargs_), ';'),
                   .weights = textOf(weights_),
                   .device = textOf(device_->lineEdit()),
                   .seed = static_cast<std::uint64_t>(seed_->value()),
                   .timeout = static_cast<double>(timeout_->value()),
                   .training =
                       mode_->currentIndex() == 0 ? std::nullopt : std::optional(mode_->currentIndex() == 2),
                   .python = textOf(python_->lineEdit()),
                   .pretrained = pretrained_->isEnabled() && pretrained_->isChecked(),
                   .fastPath = !slowPath_->isChecked(),
                   .trust = trust_->isChecked(),
                   .statistics = statistics_->isChecked(),
                   .repeat = static_cast<std::uint32_t>(repeat_->value())};
    for (auto* list : {&result.inputs, &result.dims, &result.init, &result.kwargs}) {
        std::erase(*list, "");
    }
    result.movesToCpu = result.device == "cpu" && (initial_.movesToCpu || initial_.device != "cpu");
    result.compile = compile_->isChecked();
    result.compileOptions = result.compile ? initial_.compileOptions : std::vector<std::string>();
    result.backward = backward_->isChecked();
    result.folder = result.source == initial_.source ? initial_.folder : "";
    return result;
}

QWidget* RecordDialog::withBrowse(QLineEdit* edit, QWidget* around) {
    auto* browse = new QPushButton(tr("Browse…"));
    browse->setAccessibleName(tr("Browse for: %1").arg(edit->accessibleName()));
    browse->setAutoDefault(false);
    connect(browse, &QPushButton::clicked, this, [this, edit] {
        askForFile(this, edit->accessibleName(), {},
                   [edit](const std::string& file) { edit->setText(QString::fromStdString(file)); });
    });
    auto* row = new QWidget;
    auto* layout = new QHBoxLayout(row);
    layout->setContentsMargins({});
    layout->addWidget(around != nullptr ? around : edit, 1);
    layout->addWidget(browse);
    return row;
}

/// Lists the models of a Python file, from its text.
void RecordDialog::onSource() {
    constexpr qint64 mostBytes = 1'000'000;
    QFile file(source_->text().trimmed());
    const bool isScript =
        file.fileName().endsWith(".py") && QFileInfo(file).isFile() && file.open(QIODevice::ReadOnly);
    scanned_ = isScript ? scanScript(file.read(mostBytes)) : QList<ScannedModel>();
    form_->setRowVisible(model_, isScript);
    pretrained_->setEnabled(mayBePretrained(source_->text().trimmed().toStdString()));
    if (isScript || python_->count() == 0) {
        offerEnvironments();
    }
    {
        const QSignalBlocker quiet(model_);
        model_->clear();
        for (const ScannedModel& model : std::as_const(scanned_)) {
            model_->addItem(model.name);
        }
        if (const auto last = isScript ? lastRequestIn(file.fileName().toStdString()) : std::nullopt) {
            model_->setCurrentText(fileAndName(QString::fromStdString(last->source)).second);
        }
    }
    onModel();
}

/// Brings back the options that this model was last recorded with, or else guesses its input.
void RecordDialog::onModel() {
    if (const std::optional<Request> last = lastRequestFor(request().source)) {
        fill(*last);
        guessed_ = inputs_->toPlainText();
    } else if (inputs_->toPlainText() == guessed_) {
        const auto model = std::ranges::find(scanned_, model_->currentText(), &ScannedModel::name);
        inputs_->setPlainText(guessed_ = model != scanned_.end() ? model->input : QString());
    }
    check();
}

/// Says how the inputs were understood, as they are typed.
void RecordDialog::check() {
    const Request current = request();
    std::vector<std::string> understood;
    bool valid = true;
    try {
        for (const std::string& text : current.inputs) {
            const InputSpec spec = parseInput(text);
            understood.emplace_back(trimmed(spec.name + " " +
                                            (spec.file.empty() ? shapeText(spec.shape) : spec.file) + " " +
                                            spec.dtype));
        }
        std::ranges::for_each(current.dims, checkDimsSyntax);
        checkSettings(current);
    } catch (const Error& error) {
        understood = {error.cause()};
        valid = false;
    }
    const bool isGuess =
        valid && !guessed_.isEmpty() && inputs_->toPlainText() == guessed_ && !lastRequestFor(current.source);
    verdict_->setText(understood.empty() ? tr("Without any, the model's own example inputs.")
                                         : QString::fromStdString(join(understood, ", ")) +
                                               (isGuess ? tr(": a guess from its first layer") : ""));
    QPalette colours = palette();
    colours.setColor(QPalette::WindowText,
                     valid ? colours.placeholderText().color() : QColor(0xDC, 0x46, 0x3C));
    verdict_->setPalette(colours);
    record_->setEnabled(valid && !current.source.empty());
}

} // namespace fusescope

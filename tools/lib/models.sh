# shellcheck shell=bash disable=SC2034  # The variables are for the commands that source this.
# What the tests and the benchmarks of models need, kept in .cache/. Source it after setup.sh.

model_packages=(python3-venv ca-certificates)
model_tools=$PWD/.cache/model-tools
model_requirements=(
  onnxruntime==1.32.0 onnx==1.24.0 numpy==2.4.6 ml_dtypes==0.7.0 safetensors==0.8.0 tokenizers==1.0.1 pytest==9.2.0
)
# The makers' builds of ONNX Runtime would otherwise upload reports of use.
export ORT_DISABLE_TELEMETRY=1

# provide_venv FOLDER REQUIREMENT...
provide_venv() {
  local folder=$1
  shift
  [[ $(cat "$folder/requirements" 2>/dev/null) == "$*" ]] && return
  heading "Installing $* from PyPI into $folder"
  "${python:?}" -m venv --clear "$folder" && "$folder/bin/python" -m pip install --quiet --no-compile --root-user-action=ignore "$@" &&
    echo "$*" >"$folder/requirements"
}

provide_model_tools() { provide_venv "$model_tools" "${model_requirements[@]}"; }

# The runtime, its Python twin to compare with, and the public models.
provide_models() { tools/fetch-onnxruntime && provide_model_tools && "$model_tools/bin/python" -Bm zoo.fetch; }

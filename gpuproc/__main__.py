from gpuproc.cli import console

if __name__ == "__main__":
    console()

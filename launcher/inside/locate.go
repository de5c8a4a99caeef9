package inside

import (
	"bufio"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"agentbox/launcher/inside/link"
)

// locate serves one OpLocate request. It runs nothing.
func locate(stream link.Stream, programs link.Command, scripts []string) {
	_, searchPath := environment(link.AsStrings(programs.Env))
	var reply link.Reply
	for _, name := range link.AsStrings(programs.Argv) {
		problem := problemWith(name, string(programs.Dir), searchPath)
		if slices.Contains(scripts, name) && unix.Access(inDir(string(programs.Dir), name), unix.R_OK) == nil {
			problem = ""
		}
		reply.Problems = append(reply.Problems, problem)
	}
	_ = link.Send(stream, reply)
	_ = stream.Close()
}

func problemWith(name, dir, searchPath string) string {
	path, found := findProgram(name, dir, searchPath)
	if !found {
		return fmt.Sprintf("%q, which the box does not have", name)
	}
	if interpreter := interpreterOf(path); interpreter != "" {
		if _, found := findProgram(interpreter, dir, searchPath); !found {
			return fmt.Sprintf("%q, whose interpreter %q the box does not have", name, interpreter)
		}
	}
	return ""
}

func findProgram(name, dir, searchPath string) (string, bool) {
	path, err := lookPath(name, dir, searchPath)
	path = inDir(dir, path)
	info, _ := os.Stat(path)
	return path, err == nil && info != nil && info.Mode().IsRegular() && unix.Access(path, unix.X_OK) == nil
}

func inDir(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// interpreterOf gives a script's interpreter or a binary's loader, or "".
func interpreterOf(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	line, _ := bufio.NewReader(io.LimitReader(file, 256)).ReadString('\n')
	if line, isScript := strings.CutPrefix(line, "#!"); isScript {
		for word := range strings.FieldsSeq(line) {
			if filepath.Base(word) != "env" && word[0] != '-' && !strings.Contains(word, "=") {
				return word
			}
		}
	} else if binary, err := elf.NewFile(file); err == nil {
		for _, segment := range binary.Progs {
			if segment.Type == elf.PT_INTERP {
				loader, _ := io.ReadAll(io.LimitReader(segment.Open(), unix.PathMax))
				return strings.TrimRight(string(loader), "\x00")
			}
		}
	}
	return ""
}
